"""All other languages. Their tests are known from coverage reports, and files match whole."""
