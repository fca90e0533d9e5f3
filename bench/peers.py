"""HAProxy and nginx, each on one thread and set up as a careful operator would."""

from pathlib import Path

from harness.service import Service, free_port


def haproxy(folder: Path, upstream_port: int, mode: str = "http") -> Service:
    port = free_port()
    service = Service(folder, port, ["/usr/sbin/haproxy", "-db", "-f", folder / "haproxy.cfg"])
    for_http = "  option forwardfor\n  http-reuse always\n" if mode == "http" else ""
    (folder / "haproxy.cfg").write_text(
        "global\n  nbthread 1\n  maxconn 10100\n  no strict-limits\ndefaults\n "
        f" mode {mode}\n  timeout connect 10s\n"
        f"  timeout client 300s\n  timeout server 300s\n{for_http}"
        f"listen proxy\n  bind 127.0.0.1:{port}\n  server one 127.0.0.1:{upstream_port}\n"
    )
    return service


def nginx(folder: Path, location: str, upstream_port: int | None = None) -> Service:
    port = free_port()
    service = Service(
        folder, port, ["/usr/sbin/nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"]
    )
    pool = (
        "upstream pool "
        f"{{ server 127.0.0.1:{upstream_port}; keepalive 64; keepalive_requests 1000000; }}"
    )
    temporary = "".join(
        f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events { worker_connections 11000; }"
        f"http {{ access_log off; keepalive_requests 1000000; client_max_body_size 0; {temporary}"
        f"{pool if upstream_port else ''}"
        f"server {{ listen 127.0.0.1:{port} backlog=4096; location / {{ {location} }} }} }}"
    )
    return service


def nginx_proxy(folder: Path, upstream_port: int) -> Service:
    location = (
        'proxy_pass http://pool; proxy_http_version 1.1; proxy_set_header Connection "";'
        "proxy_set_header X-Forwarded-For $remote_addr;"
        "proxy_buffering off; proxy_request_buffering off;"
    )
    return nginx(folder, location, upstream_port)
