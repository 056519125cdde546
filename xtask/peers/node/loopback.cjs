// Preloaded into peers that would listen on every interface. With PRINT_PORT, it prints each port.
const { Server } = require("node:net");

// Giving `listen` a host would make it bind later, and some peers read their port at once.
const bind = Server.prototype._listen2;
Server.prototype._listen2 = function (_address, port, _family, ...rest) {
  bind.call(this, "127.0.0.1", port, 4, ...rest);
  if (process.env.PRINT_PORT && this.address()) {
    console.log(String(this.address().port));
  }
};
