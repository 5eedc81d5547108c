"""The HTML report. `sections` gathers what a fit can say of itself, and `page` lays it out."""
