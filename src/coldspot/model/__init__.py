"""The plain records that every layer speaks."""
