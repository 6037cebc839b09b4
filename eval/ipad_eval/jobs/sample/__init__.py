"""`ipad sample`: a small data set in NAVSIM's layout, recorded in the embedded world."""
