-- Counts one call. It returns 0, or -1 if too many are in flight, or else the milliseconds until the
-- last minute has room. A limit of 0 is none. The time is the store's, so replicas' clocks may differ.
local began, holders, id = KEYS[1], KEYS[2], ARGV[1]
local per_window, window = tonumber(ARGV[2]), tonumber(ARGV[3])
local at_once, lifetime = tonumber(ARGV[4]), tonumber(ARGV[5])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- The command is sent again if its connection breaks.
if redis.call('ZSCORE', began, id) or redis.call('ZSCORE', holders, id) then return 0 end

redis.call('ZREMRANGEBYSCORE', began, '-inf', now - window)
local excess = redis.call('ZCARD', began) - per_window
if per_window > 0 and excess >= 0 then
  return redis.call('ZRANGE', began, excess, excess, 'WITHSCORES')[2] + window - now
end
redis.call('ZREMRANGEBYSCORE', holders, '-inf', now - lifetime)
if at_once > 0 then
  if redis.call('ZCARD', holders) >= at_once then return -1 end
  redis.call('ZADD', holders, now, id)
  redis.call('PEXPIRE', holders, lifetime)
end
if per_window > 0 then
  redis.call('ZADD', began, now, id)
  redis.call('PEXPIRE', began, window)
end
return 0
