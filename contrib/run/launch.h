/* Becoming the command. An `env` is `KEY=value` lines, and is cut up in place. */
#pragma once

/* Unsets what an outer session set. With a NULL `env`, unsets what one could have set and a new
 * session might not replace. */
void launch_forget(char *env);

/* Sets the variables and execs the command. If that fails, reports why and returns an exit status;
 * the environment then still points into `env`. */
int launch(char *env, char **command);
