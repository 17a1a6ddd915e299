/* Turns a crash or an endless loop of libhdf5 on a damaged file into one error line and status 1.
 */
#ifndef CLI_PARSER_GUARD_H
#define CLI_PARSER_GUARD_H

/* Call on the main thread. A crash outside the parser keeps its default action. */
void install_parser_crash_handlers(void);

/* Call about once a second, always from the same thread. */
void exit_if_parser_hangs(void);

#endif
