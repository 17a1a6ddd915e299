/* The halotile command. */
#include "src/cli/program.h"

int main(int argc, char **argv)
{
    struct program program;
    program_init(&program, argc, argv);
    program_exit(program_print(&program, program_run(&program)));
}
