"""Untrusted patterns: regular expressions, JMESPath and JSON Schemas, any of which can run for ever."""
