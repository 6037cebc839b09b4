"""PDM-Closed (Dauner et al., 2023), the rule-based planner whose progress NAVSIM scores against."""
