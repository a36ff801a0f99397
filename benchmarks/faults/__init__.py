"""What a server does when things break, with real processes. The tests run short versions."""
