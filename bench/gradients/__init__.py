"""The derived backward passes, beside their floors."""
