"""What a cell means, however it was spelled: as a category, a number or a date."""
