// The plugin's log.

import * as host from "mortise:plugin/logging@1.1.0";

function writer(level: host.Level): (message: string) => void {
  return (message: unknown) => {
    host.log(level, String(message).toWellFormed());
  };
}

/** Writes lines with a level. The host adds the job, the version and the current key. */
export const log = {
  trace: writer("trace"),
  debug: writer("debug"),
  info: writer("info"),
  warn: writer("warn"),
  error: writer("error"),
};
