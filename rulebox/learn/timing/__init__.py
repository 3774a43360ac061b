"""Rows in time order: rules that are chosen, calibrated and tested on later rows."""
