# A runtime, the service and a replayed camera, on the files that `make demo` leaves in demo/.
name: hyperswath

x-common: &common
  build:
    context: ..
    dockerfile: docker/Dockerfile.cpu
  volumes:
    - ${HYPERSWATH_DATA:-../demo}:/data:ro
    - sockets:/run/hyperswath
  network_mode: none
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  runtime:
    <<: *common
    command: >-
      run model.hsw --dark dark.hdr --white white.hdr
      --input ipc:///run/hyperswath/lines --output ipc:///run/hyperswath/results
    restart: unless-stopped

  service:
    <<: *common
    command: serve model.hsw --stream ipc:///run/hyperswath/results --port 8000
    # It listens on the host's own 127.0.0.1. Behind a published port it would have to listen on
    # every address of its container, where other containers could reach it.
    network_mode: host
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); assert c.getresponse().status == 200
    depends_on:
      runtime: {condition: service_healthy}
    restart: unless-stopped

  camera:
    <<: *common
    command: replay flight.hdr --to ipc:///run/hyperswath/lines --rate 50
    healthcheck:
      disable: true
    depends_on:
      service: {condition: service_healthy}

volumes:
  sockets:
