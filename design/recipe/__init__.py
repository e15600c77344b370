"""From a required depth to a verified program."""
