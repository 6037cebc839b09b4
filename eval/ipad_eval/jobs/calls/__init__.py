"""The Python calls that `ipad_eval` exports, and what they return."""
