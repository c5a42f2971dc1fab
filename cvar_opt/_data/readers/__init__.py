"""The tables that users have, read as losses: prices by date, and long tables of events."""
