-- Shows that scripts may run. It names a key only because proxies route a script by its first.
return 1
