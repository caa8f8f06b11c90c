"""What several causes need. Nothing here is a cause, and nothing here imports one."""
