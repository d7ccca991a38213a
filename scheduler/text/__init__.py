"""What people type and save: encodings, YAML, and misspelt words."""
