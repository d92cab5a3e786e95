"""The games and inspections with which `verify` tests a privacy claim."""
