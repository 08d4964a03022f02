"""The measurements behind `hyperswath bench`."""
