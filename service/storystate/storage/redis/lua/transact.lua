-- needs: transaction
return transact(1)
