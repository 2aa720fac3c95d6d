-- Makes wrk send 16 requests at a time.
init = function()
  batch = string.rep(wrk.format(), 16)
end

request = function()
  return batch
end
