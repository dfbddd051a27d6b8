from kledger.cli import main

main()
