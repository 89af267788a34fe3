"""Issues come from here, and pull requests go here: files, GitHub and GitLab."""

from crossfix.delivery.forges.issue import Issue, read_issue

__all__ = ["Issue", "read_issue"]
