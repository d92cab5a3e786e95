from jgnnmi.cli.main import start

start()
