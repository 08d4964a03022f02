"""From trained networks to the files that fly."""
