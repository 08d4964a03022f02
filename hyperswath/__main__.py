from hyperswath.cli import main

main()
