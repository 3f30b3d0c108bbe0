function rehearse(tool, args, store)
  store.items[#store.items + 1] = { name = args.name }
  return tool .. " " .. #store.items
end
