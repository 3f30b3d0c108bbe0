// A script, because a module would take the one name that the binding has for modules.
({
  async rehearse(tool, args, store) {
    store.items.push({ name: args.name });
    return `${tool} ${store.items.length}`;
  },
});
