"""What a client could do otherwise, and the bill that it would then get.

Every saving in coldspot is one `Bill` less another. A `Trial` gives the bill of any remedies.
"""
