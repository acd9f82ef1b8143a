/* The port guard. Preloaded into a program, it lets in only loopback and the addresses in the file
 * that TFHERD_PEERS names, one a line. With no such address, it also keeps listeners on loopback.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* For a program to see that it is guarded. */
const int tfherd_guard = 1;

static char peers_path[PATH_MAX];

/* A copy, since a program may change its environment. */
__attribute__((constructor)) static void note_peers_path(void) {
    const char *given = getenv("TFHERD_PEERS");
    snprintf(peers_path, sizeof peers_path, "%s", given ? given : "");
}

/* With NULL: whether there is any peer. */
static int is_peer(const char *address) {
    FILE *peers = fopen(peers_path, "re");
    char line[INET6_ADDRSTRLEN + 2];
    int found = 0;
    while (peers && !found && fgets(line, sizeof line, peers)) {
        line[strcspn(line, "\n")] = '\0';
        found = address ? !strcmp(line, address) : line[0] != '\0';
    }
    if (peers) fclose(peers);
    return found;
}

static int is_welcome(const struct sockaddr_storage *caller) {
    const struct in6_addr *six = &((const struct sockaddr_in6 *)caller)->sin6_addr;
    const void *four = &((const struct sockaddr_in *)caller)->sin_addr;
    char text[INET6_ADDRSTRLEN];
    if (caller->ss_family == AF_INET6) {
        if (!IN6_IS_ADDR_V4MAPPED(six))
            return IN6_IS_ADDR_LOOPBACK(six) || is_peer(inet_ntop(AF_INET6, six, text, sizeof text));
        four = six->s6_addr + 12;
    } else if (caller->ss_family != AF_INET) {
        return 1;
    }
    inet_ntop(AF_INET, four, text, sizeof text);
    return !strncmp(text, "127.", 4) || is_peer(text);
}

int accept4(int listener, __SOCKADDR_ARG address, socklen_t *size, int flags) {
    int (*next)(int, void *, socklen_t *, int) = dlsym(RTLD_NEXT, "accept4");
    for (;;) {
        struct sockaddr_storage caller = {0};
        socklen_t found = sizeof caller;
        int connection = next(listener, &caller, &found, flags);
        if (connection < 0) return connection;
        if (is_welcome(&caller)) {
            if (address.__sockaddr__ && size) {
                memcpy(address.__sockaddr__, &caller, found < *size ? found : *size);
                *size = found;
            }
            return connection;
        }
        struct linger reset = {1, 0};
        setsockopt(connection, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
        close(connection);
    }
}

int accept(int listener, __SOCKADDR_ARG address, socklen_t *size) {
    return accept4(listener, address, size, 0);
}

static int option(int socket, int level, int name) {
    int value = 0;
    socklen_t size = sizeof value;
    getsockopt(socket, level, name, &value, &size);
    return value;
}

/* Port 0 is left alone: a client may bind to it before it connects. */
static void narrow_to_loopback(int socket, struct sockaddr_storage *place) {
    struct sockaddr_in *four = (struct sockaddr_in *)place;
    struct sockaddr_in6 *six = (struct sockaddr_in6 *)place;
    if (place->ss_family == AF_INET && four->sin_port && four->sin_addr.s_addr == htonl(INADDR_ANY)) {
        four->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    } else if (place->ss_family == AF_INET6 && six->sin6_port && IN6_IS_ADDR_UNSPECIFIED(&six->sin6_addr)) {
        int only_six = option(socket, IPPROTO_IPV6, IPV6_V6ONLY);
        inet_pton(AF_INET6, only_six ? "::1" : "::ffff:127.0.0.1", &six->sin6_addr);
    }
}

int bind(int socket, __CONST_SOCKADDR_ARG address, socklen_t size) {
    int (*next)(int, const void *, socklen_t) = dlsym(RTLD_NEXT, "bind");
    struct sockaddr_storage place = {0};
    int is_stream = option(socket, SOL_SOCKET, SO_TYPE) == SOCK_STREAM;
    if (!address.__sockaddr__ || size > sizeof place || !is_stream || is_peer(NULL))
        return next(socket, address.__sockaddr__, size);
    memcpy(&place, address.__sockaddr__, size);
    narrow_to_loopback(socket, &place);
    return next(socket, &place, size);
}
