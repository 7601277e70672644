# Every key here is the THROWAWAY one in demo/throwaway-key.txt, which is public. README.md says how to replace them.
admins:
  - age1xr3wlnk9a3rayf3nh2yuvqc93mfw538uajsp0t0cte5pdd359g0smnh237
nodes:
  - {key: age1xr3wlnk9a3rayf3nh2yuvqc93mfw538uajsp0t0cte5pdd359g0smnh237, node_type: web, env: dev}
  - {key: age1xr3wlnk9a3rayf3nh2yuvqc93mfw538uajsp0t0cte5pdd359g0smnh237, node_type: web, env: prod}
  - {key: age1xr3wlnk9a3rayf3nh2yuvqc93mfw538uajsp0t0cte5pdd359g0smnh237, node_type: db, env: dev}
  - {key: age1xr3wlnk9a3rayf3nh2yuvqc93mfw538uajsp0t0cte5pdd359g0smnh237, node_type: db, env: prod}
