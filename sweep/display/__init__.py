"""What people see: the plan, progress and the summary."""
