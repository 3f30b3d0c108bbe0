return { redis.call('HGET', KEYS[1], 'mark'), redis.call('HGETALL', KEYS[2]) }
