return transact(1)
