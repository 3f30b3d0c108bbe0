-- needs: root
return read_root(KEYS[1])
