_target_: echo.Echo
camera: false
cruise: 0
