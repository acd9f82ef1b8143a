/* The port guard. Preloaded into a program, it follows the rules in the file that TFHERD_PEERS names.
 * launcher/_links/files.py writes them, one a line:
 *
 *   port PORT                  is planned on this machine: it listens on loopback, for the owner alone
 *   allow ADDRESS PORT         may call that planned port all the same
 *   route ADDRESS PORT [HOST]  is reached through the tunnel; without HOST, on loopback
 *   tunnel PORT                where this host's tunnel takes calls
 *   ADDRESS                    may call any other port, as loopback may. With no such line, those stay on loopback.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define LOOPBACK "127.0.0.1"
#define TUNNEL_ADDRESS "127.0.0.2" /* as in launcher/_links/tunnel.py */
#define SECONDS_TO_CONNECT 5       /* for a socket that is not to block */
#define SECONDS_TO_BLOCK 30
#define LINE 512

/* For a program to see that it is guarded. */
const int tfherd_guard = 1;

static char rules_path[PATH_MAX];

/* Read each time, since a new placement changes them. If the file is lost, the last ones hold. */
static const char *current_rules(void) {
    static char *_Atomic last; /* an earlier text is not freed, since another thread may be reading it */
    char *text = NULL, *known = last;
    size_t size = 0;
    FILE *file = fopen(rules_path, "re");
    int is_read = file && getdelim(&text, &size, '\0', file) > 0 && !ferror(file);
    if (file) fclose(file);
    if (is_read && !(known && !strcmp(known, text))) return last = text;
    free(text);
    return known ? known : "";
}

/* A copy, since a program may change its environment. */
__attribute__((constructor)) static void note_rules_path(void) {
    const char *given = getenv("TFHERD_PEERS");
    int error = errno;
    snprintf(rules_path, sizeof rules_path, "%s", given ? given : "");
    current_rules();
    errno = error;
}

/* ---- One end of a connection. An IPv4 address is kept as IPv6 maps it. ---- */

struct end {
    struct in6_addr address;
    int port; /* 0 if this is no IP address */
};

static struct end end_at(const char *four, int port) {
    struct end end = {.address.s6_addr = {[10] = 0xff, 0xff}, .port = port};
    inet_pton(AF_INET, four, end.address.s6_addr + 12);
    return end;
}

static struct end end_of(const void *given, socklen_t size) {
    const struct sockaddr_in *four = given;
    const struct sockaddr_in6 *six = given;
    struct end end = end_at("0.0.0.0", 0);
    if (given && size >= sizeof *four && four->sin_family == AF_INET) {
        memcpy(end.address.s6_addr + 12, &four->sin_addr, 4);
        end.port = ntohs(four->sin_port);
    } else if (given && size >= sizeof *six - sizeof six->sin6_scope_id && six->sin6_family == AF_INET6) {
        end = (struct end){six->sin6_addr, ntohs(six->sin6_port)};
    }
    return end;
}

static struct end own_end(int socket) {
    struct sockaddr_storage place = {0};
    socklen_t size = sizeof place;
    getsockname(socket, (struct sockaddr *)&place, &size);
    return end_of(&place, size);
}

static int is_four(struct end end) { return IN6_IS_ADDR_V4MAPPED(&end.address); }

static int is_any(struct end end) {
    return is_four(end) ? !end.address.s6_addr32[3] : IN6_IS_ADDR_UNSPECIFIED(&end.address);
}

static int is_loopback(struct end end) {
    return is_four(end) ? end.address.s6_addr[12] == 127 : IN6_IS_ADDR_LOOPBACK(&end.address);
}

static int is_same(struct end one, struct end other) { return !memcmp(&one, &other, sizeof one); }

static int option(int socket, int level, int name) {
    int value = 0;
    socklen_t size = sizeof value;
    getsockopt(socket, level, name, &value, &size);
    return value;
}

static int is_only_six(int socket) { return option(socket, IPPROTO_IPV6, IPV6_V6ONLY); }

static struct end loopback_for(int socket, int port) {
    return is_only_six(socket) ? (struct end){in6addr_loopback, port} : end_at(LOOPBACK, port);
}

/* The C library's own `bind` or `connect`. */
static int unguarded(const char *function, int socket, struct end end) {
    int (*next)(int, const void *, socklen_t) = dlsym(RTLD_NEXT, function);
    struct sockaddr_in four = {AF_INET, htons(end.port), {end.address.s6_addr32[3]}};
    struct sockaddr_in6 six = {AF_INET6, htons(end.port), 0, end.address};
    if (option(socket, SOL_SOCKET, SO_DOMAIN) == AF_INET) return next(socket, &four, sizeof four);
    return next(socket, &six, sizeof six);
}

/* ---- What the rules say of an end. ---- */

struct rules {
    int exist;
    int is_planned, is_open, is_allowed; /* the port: here; to some address; to this one */
    int has_peers, is_peer;
    int is_routed, tunnel_port;
    char host[LINE]; /* of the route */
};

static struct rules rules_for(struct end end) {
    struct rules found = {0};
    char line[LINE], asked[INET6_ADDRSTRLEN], address[LINE];
    int port, rest;
    if (is_four(end)) inet_ntop(AF_INET, end.address.s6_addr + 12, asked, sizeof asked);
    else inet_ntop(AF_INET6, &end.address, asked, sizeof asked);
    for (const char *text = current_rules(); *text; text += *text == '\n') {
        int size = strcspn(text, "\n");
        snprintf(line, sizeof line, "%.*s", size, text);
        text += size;
        found.exist = 1;
        if (sscanf(line, "port %d", &port) == 1) {
            found.is_planned |= port == end.port;
        } else if (sscanf(line, "allow %s %d", address, &port) == 2) {
            found.is_open |= port == end.port;
            found.is_allowed |= port == end.port && !strcmp(address, asked);
        } else if (sscanf(line, "route %s %d %n", address, &port, &rest) == 2) {
            if (found.is_routed || port != end.port || strcmp(address, asked)) continue;
            found.is_routed = 1;
            strcpy(found.host, line + rest);
        } else if (line[0] && sscanf(line, "tunnel %d", &found.tunnel_port) != 1) {
            found.has_peers = 1;
            found.is_peer |= !strcmp(line, asked);
        }
    }
    return found;
}

/* ---- Whose a socket of this machine is. ---- */

struct holder {
    int exists;
    int is_held; /* by a process. Before accept and after close, the kernel's uid for it means nothing. */
    uid_t uid;
    unsigned long long cookie; /* no other socket has it until the next boot; 0 if unknown */
};

static const struct end NO_END; /* the far end of a listener */

/* Returns 0 if the kernel has no sock_diag, or it cannot be told. */
static int ask_kernel(struct end near, struct end far, struct holder *found) {
    static int has_answered;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
        {is_four(near) ? AF_INET : AF_INET6, IPPROTO_TCP, .idiag_states = ~0u,
         .id = {htons(near.port), htons(far.port), .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    struct {
        struct nlmsghdr header;
        union {
            struct inet_diag_msg socket;
            struct nlmsgerr failure;
        };
    } answer = {0};
    int skipped = is_four(near) ? 12 : 0;
    memcpy(request.body.id.idiag_src, near.address.s6_addr + skipped, 16 - skipped);
    memcpy(request.body.id.idiag_dst, far.address.s6_addr + skipped, 16 - skipped);
    int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0) return 0;
    if (send(kernel, &request, sizeof request, 0) > 0) recv(kernel, &answer, sizeof answer, MSG_DONTWAIT);
    close(kernel);
    if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) /* ENOENT also means that the module is missing */
        return has_answered && answer.header.nlmsg_type == NLMSG_ERROR && answer.failure.error == -ENOENT;
    if (ntohs(answer.socket.id.idiag_dport) == far.port) { /* for want of a connection, it tells of a listener */
        *found = (struct holder){1, answer.socket.idiag_inode != 0, answer.socket.idiag_uid};
        memcpy(&found->cookie, answer.socket.id.idiag_cookie, sizeof found->cookie);
        if (found->cookie >> 63) found->cookie = 0; /* before Linux 4.1 it is an address, which is used again */
    }
    return has_answered = 1;
}

static struct end end_in_table(const char *hex, int port) {
    struct end end = end_at("0.0.0.0", port);
    uint32_t *words = end.address.s6_addr32;
    if (strlen(hex) == 8) sscanf(hex, "%8x", words + 3);
    else sscanf(hex, "%8x%8x%8x%8x", words, words + 1, words + 2, words + 3);
    return end;
}

/* Slow with many sockets. Of several that may be meant, another user's counts. */
static void search_table(const char *path, struct end near, struct end far, struct holder *found) {
    char line[LINE], near_hex[33], far_hex[33];
    unsigned near_port, far_port, state, uid;
    unsigned long inode;
    FILE *table = fopen(path, "re");
    while (table && fgets(line, sizeof line, table)) {
        if (sscanf(line, "%*d: %32[^:]:%x %32[^:]:%x %x %*s %*s %*s %u %*d %lu", near_hex, &near_port, far_hex,
                   &far_port, &state, &uid, &inode) != 7)
            continue;
        struct end listed = end_in_table(near_hex, near_port);
        int is_meant = far.port ? is_same(listed, near) && is_same(end_in_table(far_hex, far_port), far)
                                : state == TCP_LISTEN && listed.port == near.port && (is_any(listed) || is_same(listed, near));
        if (is_meant && !(found->is_held && found->uid != geteuid())) *found = (struct holder){1, inode != 0, uid};
    }
    if (table) fclose(table);
}

static struct holder holder_of(struct end near, struct end far) {
    struct holder found = {0};
    if (!ask_kernel(near, far, &found)) {
        search_table("/proc/net/tcp", near, far, &found);
        search_table("/proc/net/tcp6", near, far, &found);
    }
    return found;
}

static int is_owner(struct holder holder) { return holder.is_held && holder.uid == geteuid(); }

/* A caller that writes and closes before it is accepted has no uid any more. So the owner's callers
 * note each connection in a file that only the owner can write, by the cookie of its accepting end.
 */
struct note {
    unsigned long long cookie;
    char boot[40];
};

static struct note note_of(struct holder accepting) {
    struct note note = {accepting.cookie};
    int boot = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (read(boot, note.boot, sizeof note.boot) <= 0) note.cookie = 0;
    close(boot);
    return note;
}

static int open_notes(struct end caller, int flags) {
    char path[PATH_MAX + 8];
    snprintf(path, sizeof path, "%s.calls", rules_path);
    int notes = rules_path[0] ? open(path, flags | O_CLOEXEC | O_NOFOLLOW, 0600) : -1;
    lseek(notes, caller.port % 4096 * sizeof(struct note), SEEK_SET);
    return notes;
}

static void note_call(struct end caller, struct holder accepting) {
    struct note note = note_of(accepting);
    int notes = open_notes(caller, O_WRONLY | O_CREAT);
    (void)!write(notes, &note, sizeof note);
    close(notes);
}

static int was_noted(struct end caller, struct holder accepting) {
    struct note due = note_of(accepting), noted = {0};
    int notes = open_notes(caller, O_RDONLY);
    (void)!read(notes, &noted, sizeof noted);
    close(notes);
    return due.cookie && !memcmp(&due, &noted, sizeof due);
}

static int is_from_owner(struct end called, struct end caller) {
    struct holder calling = holder_of(caller, called);
    return calling.is_held ? is_owner(calling) : was_noted(caller, holder_of(called, caller));
}

/* ---- Listening. ---- */

static int is_welcome(int connection, struct end caller) {
    if (!caller.port) return 1;
    struct end called = own_end(connection);
    struct rules rules = rules_for((struct end){caller.address, called.port});
    if (rules.exist && !rules.is_planned) return is_loopback(caller) || rules.is_peer;
    return (rules.is_allowed && !is_loopback(caller)) || is_from_owner(called, caller);
}

int accept4(int listener, __SOCKADDR_ARG address, socklen_t *size, int flags) {
    int (*next)(int, void *, socklen_t *, int) = dlsym(RTLD_NEXT, "accept4");
    for (;;) {
        struct sockaddr_storage caller = {0};
        socklen_t found = sizeof caller;
        int connection = next(listener, &caller, &found, flags);
        if (connection < 0) return connection;
        if (is_welcome(connection, end_of(&caller, found))) {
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

/* Port 0 is left alone: a client may bind to it before it connects. */
static int is_ruled(int socket, struct end end) {
    return end.port && option(socket, SOL_SOCKET, SO_TYPE) == SOCK_STREAM;
}

int bind(int socket, __CONST_SOCKADDR_ARG address, socklen_t size) {
    int (*next)(int, const void *, socklen_t) = dlsym(RTLD_NEXT, "bind");
    struct end end = end_of(address.__sockaddr__, size);
    if (!is_ruled(socket, end)) return next(socket, address.__sockaddr__, size);
    struct rules rules = rules_for(end);
    if (rules.is_open && !is_loopback(end)) /* the tunnel calls on loopback */
        return unguarded("bind", socket, (struct end){in6addr_any, end.port});
    if (rules.is_planned || (is_any(end) && !rules.has_peers))
        return unguarded("bind", socket, loopback_for(socket, end.port));
    return next(socket, address.__sockaddr__, size);
}

/* ---- Connecting. It is done before `connect` returns, even if the socket is not to block: a program
 * that waits for its server must get a refusal, and not a connection that then breaks. These return an errno.
 */

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static double deadline_for(int socket) {
    return now() + (fcntl(socket, F_GETFL) & O_NONBLOCK ? SECONDS_TO_CONNECT : SECONDS_TO_BLOCK);
}

static int is_ready(int socket, short event, double deadline) {
    struct pollfd awaited = {socket, event};
    for (double left; (left = deadline - now()) > 0;)
        if (poll(&awaited, 1, left * 1000 + 1) > 0) return 1;
    return 0;
}

/* The socket can then be connected again. */
static int disconnected(int socket, int error) {
    int (*next)(int, const void *, socklen_t) = dlsym(RTLD_NEXT, "connect");
    next(socket, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr));
    option(socket, SOL_SOCKET, SO_ERROR);
    return error;
}

static int connect_to_owner(int socket, struct end called, double deadline) {
    if (!is_owner(holder_of(called, NO_END))) return ECONNREFUSED;
    while (unguarded("connect", socket, called)) {
        if (errno != EINPROGRESS && errno != EALREADY && errno != EINTR) return errno;
        if (!is_ready(socket, POLLOUT, deadline)) return disconnected(socket, ETIMEDOUT);
    }
    /* The port may have changed hands meanwhile. */
    struct end caller = own_end(socket);
    struct holder accepting = holder_of(called, caller);
    struct holder holder = accepting.is_held ? accepting : holder_of(called, NO_END);
    if (holder.exists && !is_owner(holder)) return disconnected(socket, ECONNREFUSED);
    note_call(caller, accepting);
    return 0;
}

/* ECONNREFUSED speaks of the far host alone. */
static int connect_by_tunnel(int socket, int port, const struct rules *rules, double deadline) {
    char request[LINE + 8];
    unsigned char answer;
    int error, size = snprintf(request, sizeof request, "%d %s\n", port, rules->host);
    if (is_only_six(socket)) setsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    while ((error = connect_to_owner(socket, end_at(TUNNEL_ADDRESS, rules->tunnel_port), deadline)) == ECONNREFUSED) {
        if (now() > deadline) return ENETUNREACH;
        usleep(50000); /* it may be starting */
    }
    if (error) return error;
    if (send(socket, request, size, MSG_NOSIGNAL) != size) return disconnected(socket, ENETUNREACH);
    if (!is_ready(socket, POLLIN, deadline)) return disconnected(socket, ETIMEDOUT);
    if (recv(socket, &answer, 1, 0) != 1) return disconnected(socket, ENETUNREACH);
    return answer ? disconnected(socket, answer) : 0;
}

int connect(int socket, __CONST_SOCKADDR_ARG address, socklen_t size) {
    int (*next)(int, const void *, socklen_t) = dlsym(RTLD_NEXT, "connect");
    struct end end = end_of(address.__sockaddr__, size);
    if (!is_ruled(socket, end)) return next(socket, address.__sockaddr__, size);
    struct rules rules = rules_for(end);
    if (rules.host[0])
        errno = connect_by_tunnel(socket, end.port, &rules, deadline_for(socket));
    else if (rules.is_routed || (rules.is_planned && (is_loopback(end) || is_any(end))))
        errno = connect_to_owner(socket, loopback_for(socket, end.port), deadline_for(socket));
    else
        return next(socket, address.__sockaddr__, size);
    return errno ? -1 : 0;
}

/* ---- For the tunnel, which loads this library without being under it. ---- */

int tfherd_is_from_owner(int connection) {
    struct sockaddr_storage caller = {0};
    socklen_t size = sizeof caller;
    return !getpeername(connection, (struct sockaddr *)&caller, &size) &&
           is_owner(holder_of(end_of(&caller, size), own_end(connection)));
}

int tfherd_connect_to_owner(int socket, int port) {
    return connect_to_owner(socket, end_at(LOOPBACK, port), deadline_for(socket));
}
