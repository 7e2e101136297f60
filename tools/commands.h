/* The subcommands. Each returns whether it succeeded, having printed any error. */
#ifndef FUSEGRAPH_TOOLS_COMMANDS_H
#define FUSEGRAPH_TOOLS_COMMANDS_H

#include "arguments.h"

bool command_run(const Arguments *arguments);
bool command_dump(const Arguments *arguments);
bool command_export(const Arguments *arguments);
bool command_profile(const Arguments *arguments);
bool command_bench(const Arguments *arguments);
bool command_ports(const Arguments *arguments);
bool command_weights(const Arguments *arguments);
bool command_info(const Arguments *arguments);

#endif
