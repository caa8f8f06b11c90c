// Node runs this at start-up, since `coldspot run` names it in NODE_OPTIONS.
// Any version of Node may come across it. Where the tap cannot start, the program runs without.
"use strict";
try {
  if (process.env.COLDSPOT_RUN) {
    require("./origins.cjs").install();
    require("./fetch.cjs").install();
    require("./http.cjs").install();
    require("./sockets.cjs").install();
  }
} catch (error) {
  // The program is worth more than its recording.
}
