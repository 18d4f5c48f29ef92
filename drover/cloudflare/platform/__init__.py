"""What Python needs in order to run in workerd: a loop, HTTP both ways, and storage."""
