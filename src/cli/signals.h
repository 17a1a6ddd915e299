/* Signal handlers that stop a run, and the watchdog thread that bounds the time to exit. */
#ifndef CLI_SIGNALS_H
#define CLI_SIGNALS_H

#include "src/halotile.h"

/* A signal cancels `job`, which must live until the process ends. If its run has not returned a
 * second later, another thread calls `exit_after_timeout`, which ends the process. False without
 * threads. */
bool install_stop_handlers(halotile_job *job, void (*exit_after_timeout)(void *user), void *user);

/* Has the effect of SIGTERM. */
void request_stop(void);
bool was_signalled(void);

/* Call when the run has returned. `exit_after_timeout` is not called after this. */
void disable_timeouts(void);

#endif
