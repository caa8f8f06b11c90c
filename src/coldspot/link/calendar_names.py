"""The words in a date, in English, German, French, Spanish, Portuguese, Italian, Dutch and Russian.

A fix that is learnt on a Monday must know its line on Tuesday. The standard library has these
names only for the locale of the process.
"""

_WEEKDAYS = """
monday tuesday wednesday thursday friday saturday sunday
montag dienstag mittwoch donnerstag freitag samstag sonntag
lundi mardi mercredi jeudi vendredi samedi dimanche
lunes martes miércoles jueves viernes sábado domingo
segunda-feira terça-feira quarta-feira quinta-feira sexta-feira
lunedì martedì mercoledì giovedì venerdì sabato domenica
maandag dinsdag woensdag donderdag vrijdag zaterdag zondag
понедельник вторник среда четверг пятница суббота воскресенье
"""
_MONTHS = """
january february march april may june july august september october november december
januar februar märz mai juni juli oktober dezember
janvier février mars avril juin juillet août septembre octobre novembre décembre
enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre
janeiro fevereiro março maio junho julho setembro outubro novembro dezembro
gennaio febbraio aprile maggio giugno luglio settembre ottobre dicembre
januari februari maart mei augustus
января февраля марта апреля мая июня июля августа сентября октября ноября декабря
"""
_SHORT_NAMES = "mon tue wed thu fri sat sun jan feb mar apr jun jul aug sep sept oct nov dec"

WEEKDAYS, MONTHS, SHORT_NAMES = _WEEKDAYS.split(), _MONTHS.split(), _SHORT_NAMES.split()
