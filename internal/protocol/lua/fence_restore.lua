-- Raises the fence counter to what another node has.
-- ARGV: side, counter.
if is_less(read_counter(), ARGV[2]) then redis.call('SET', side .. 'fence', ARGV[2]) end
return DONE
