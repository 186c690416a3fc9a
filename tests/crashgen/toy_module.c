// SPDX-License-Identifier: MIT
/* Stands for a kernel module in sites_test.cpp, which looks for the comments of its lines. */
__attribute__((used, section(".modinfo"))) static const char name[] = "name=toyfs";

void toy_flush_buffer(volatile char *at);
void toy_write(volatile char *at);
void toy_exit(volatile char *at);

void toy_flush_buffer(volatile char *at)
{
	*at = 1; /* helper */
}

void toy_write(volatile char *at)
{
	*at = 2; /* write */
}

/* Its offset in this section is also one in the other. */
__attribute__((section(".exit.text"))) void toy_exit(volatile char *at)
{
	*at = 3; /* exit */
}
