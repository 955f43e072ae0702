"""Repartitioning files. Everything here needs pyarrow."""
