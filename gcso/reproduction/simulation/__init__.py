"""Simulated problems with known answers, from which the open-world calibrator's judge learns."""
