#include <stdio.h>
#include <string.h>

#include "parking.h"

static int check_equal(int actual, int expected)
{
    if (actual != expected)
        printf("got %d, expected %d\n", actual, expected);
    return actual != expected;
}

static int test_parse(void) { return check_equal(parse_time("09:30"), 570); }
static int test_bad_time(void) { return check_equal(parse_time("24:00"), -1); }
static int test_grace(void) { return check_equal(fee(15), 0); }
static int test_hours(void) { return check_equal(fee(121), 600); }
static int test_daily_cap(void) { return check_equal(fee(20 * 60), 1200); }

static int test_ticket(void)
{
    char entry_time[6], exit_time[6];
    int expected_fee;
    FILE *file = fopen("ticket.txt", "r");
    if (!file || fscanf(file, "%5s %5s %d", entry_time, exit_time, &expected_fee) != 3)
        return 1;
    fclose(file);
    return check_equal(fee(parse_time(exit_time) - parse_time(entry_time)), expected_fee);
}

static const struct {
    const char *name;
    int (*run)(void);
} tests[] = {
    {"parse", test_parse}, {"bad_time", test_bad_time},   {"grace", test_grace},
    {"hours", test_hours}, {"daily_cap", test_daily_cap}, {"ticket", test_ticket},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 2 && i < sizeof tests / sizeof *tests; i++)
        if (!strcmp(argv[1], tests[i].name))
            return tests[i].run();
    fputs("usage: check TEST\n", stderr);
    return 2;
}
