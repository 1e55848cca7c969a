/* The firmware's commands, which DEVX lets a program send past the kernel. */
#pragma once
#include "objects.h"

/* Runs a command on `*object`, or if that is null sets it to what the command creates. `reply` starts as zeros. */
struct outcome execute(struct client *client, struct object **object, const uint8_t *command, uint8_t *reply);
