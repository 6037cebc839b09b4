"""`ipad probe`: does a planner see distance, or only height in the image?"""
